# shellcheck shell=bash
# Sourced by the entrypoint of the Neo4j image, after it has written neo4j.conf and before it starts the server.
#
# Neo4j loads plugins from one directory, and the entrypoint sets that to /plugins if it is mounted, which would hide
# graphclust.jar. So the mounted files are linked into the image's directory instead. The mount is never written.
find "${NEO4J_HOME}/plugins" -maxdepth 1 -type l -delete
if [ -d "${NEO4J_server_directories_plugins:-}" ] && ! [ "${NEO4J_server_directories_plugins}" -ef "${NEO4J_HOME}/plugins" ]; then
    find "${NEO4J_server_directories_plugins}/" -mindepth 1 -maxdepth 1 ! -name 'graphclust.*' \
        -exec ln --symbolic --force --target-directory="${NEO4J_HOME}/plugins" {} +
    sed --in-place '/^server\.directories\.plugins=/d' "${NEO4J_HOME}/conf/neo4j.conf"
fi
