<!-- Names the jars of the open edition of Graph Data Science, a peer in procedures.py. Nothing is built from it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>graphclust</groupId>
  <artifactId>benchmark-peer</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <gds>2.13.9</gds>
  </properties>
  <dependencies>
    <dependency><groupId>org.neo4j.gds</groupId><artifactId>proc</artifactId><version>${gds}</version></dependency>
    <dependency><groupId>org.neo4j.gds</groupId><artifactId>proc-sysinfo</artifactId><version>${gds}</version></dependency>
    <dependency><groupId>org.neo4j.gds</groupId><artifactId>opengds-extension</artifactId><version>${gds}</version></dependency>
    <dependency><groupId>org.neo4j.gds</groupId><artifactId>open-model-catalog</artifactId><version>${gds}</version></dependency>
    <dependency><groupId>org.neo4j.gds</groupId><artifactId>open-write-services</artifactId><version>${gds}</version></dependency>
  </dependencies>
</project>
