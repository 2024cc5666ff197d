# docker build --build-arg NVRTC="12.9 13.0" -t cubind .
# docs/deployment.md describes the arguments.
ARG BASE=debian:12-slim

FROM ${BASE} AS package
ARG PACKAGE=source
COPY . /src
RUN case "${PACKAGE}" in \
      source) /src/scripts/package tarball --out /dist ;; \
      dist) mv /src/dist /dist ;; \
      *) echo "PACKAGE must be source or dist" >&2; exit 1 ;; \
    esac \
    && mkdir /opt/cubind && tar -xzf /dist/*.tar.gz -C /opt/cubind --strip-components=1

FROM ${BASE} AS toolkits
RUN apt-get update -qq && apt-get install -qq -y --no-install-recommends ca-certificates python3-pip
ARG NVRTC=13.0
ARG LINKER=true
ARG NVCC=false
COPY deploy/container/fetch-toolkits /
RUN /fetch-toolkits /toolkits "${LINKER}" "${NVRTC}" "${NVCC}"

FROM ${BASE}
ARG NVCC=false
ARG HOST_COMPILER=g++
# libcurl and the authorities are for HTTP and S3 caches.
RUN apt-get update -qq && apt-get install -qq -y --no-install-recommends ca-certificates libcurl4 \
    && if [ "${NVCC}" = true ]; then apt-get install -qq -y --no-install-recommends "${HOST_COMPILER}"; fi \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb \
    && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin cubind \
    && install -d -o cubind -g cubind /var/cache/cubind /run/cubind
COPY --from=toolkits /toolkits /opt/cubind/toolkits
COPY --from=package /opt/cubind /opt/cubind
ENV PATH=/opt/cubind/bin:${PATH} \
    CUBIND_ADDRESS=unix:/run/cubind/socket \
    CUBIND_CACHE_DIR=/var/cache/cubind \
    CUBIND_HOST_COMPILER=gcc,g++,${HOST_COMPILER}
USER 10001:10001
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["cubin", "health"]
ENTRYPOINT ["cubind"]
