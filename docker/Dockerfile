# Neo4j Community with the graphclust procedures. The build context is the project's root.
ARG NEO4J_VERSION=2026.10.2
FROM python:3.15-slim-trixie AS python
FROM neo4j:${NEO4J_VERSION}-trixie

# The Neo4j image has a JDK, but Debian's Python is too old. Both images are of one Debian release, so the
# interpreter can be copied; the packages are the shared libraries that it links to.
COPY --from=python /usr/local /usr/local
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libbz2-1.0 libexpat1 libffi8 liblzma5 \
        libsqlite3-0 libssl3t64 libuuid1 libzstd1 tzdata zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && ldconfig

COPY . /usr/src/graphclust
RUN python3.15 -m venv /opt/graphclust \
    && /opt/graphclust/bin/pip install --no-cache-dir /usr/src/graphclust \
    && /opt/graphclust/bin/graphclust neo4j install-plugin "$NEO4J_HOME"

# On the data volume, the compiled kernels outlive the container.
ENV NUMBA_CACHE_DIR=/data/graphclust-cache \
    EXTENSION_SCRIPT=/usr/src/graphclust/docker/link-plugins.sh \
    PATH="${PATH}:/opt/graphclust/bin"
