# From the project's root: docker build -f deploy/container/Dockerfile -t redoubt .
FROM debian:12-slim AS build
# Debian's compiler and CMake are too old.
COPY --from=mambaorg/micromamba /bin/micromamba /usr/local/bin/
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && micromamba create -y -p /opt/tools -c conda-forge gxx=16 cmake=4.4 \
    && ln -s /opt/tools/bin/cmake /opt/tools/bin/cpack /usr/local/bin/
ENV CC="/opt/tools/bin/gcc --sysroot=/" CXX="/opt/tools/bin/g++ --sysroot=/"
WORKDIR /source
COPY . .
RUN ./dev package /packages

# For automatic failover: add --target etcd -t redoubt-etcd
FROM debian:12-slim AS etcd
RUN apt-get update && apt-get install -y --no-install-recommends etcd-server etcd-client \
    && rm -rf /var/lib/apt/lists/* && install -d -o 1000 -g 1000 /data
USER 1000:1000
ENV ETCD_DATA_DIR=/data/etcd ETCDCTL_API=3
ENTRYPOINT ["etcd"]

FROM debian:12-slim AS redoubt
RUN --mount=from=build,source=/packages,target=/packages \
    apt-get update && apt-get install -y --no-install-recommends /packages/redoubt_*.deb sqlite3 \
    && rm -rf /var/lib/apt/lists/* && install -d -o 1000 -g 1000 /data /etc/redoubt
USER 1000:1000
# A first primary then creates its key as /etc/redoubt/cluster.key.
ENV XDG_CONFIG_HOME=/etc
WORKDIR /data
EXPOSE 7420 7421
HEALTHCHECK --interval=5s CMD ["redoubt", "status", "--check"]
ENTRYPOINT ["redoubt"]
