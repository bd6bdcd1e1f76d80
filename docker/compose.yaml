# NEO4J_PASSWORD=... docker compose -f docker/compose.yaml up --build
name: graphclust

services:
  neo4j:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    image: graphclust-neo4j
    ports:
      - "127.0.0.1:7474:7474" # Neo4j Browser
      - "127.0.0.1:7687:7687" # Bolt
    environment:
      NEO4J_AUTH: "neo4j/${NEO4J_PASSWORD:?set it to a password of 8 characters or more}"
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_client_allow__telemetry: "false"
      NEO4J_dbms_fleet__manager_enabled: "false"
      NEO4J_server_fleet__discovery_enabled: "false"
      NEO4J_server_memory_heap_max__size: "${HEAP:-2g}" # a .write procedure is one transaction, held in the heap
    volumes:
      - data:/data

volumes:
  data:
