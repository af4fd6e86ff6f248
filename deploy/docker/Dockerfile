# UNTESTED: no container engine has built or run this file. The .deb and the configuration that
# it uses are tested. Build it from the project's root:
#   docker build -f deploy/docker/Dockerfile -t deltaq .

FROM debian:12-slim AS build
COPY . /src
RUN /src/dev package

FROM debian:12-slim
RUN --mount=from=build,source=/src/build,target=/build \
    apt-get update && \
    apt-get install -y --no-install-recommends /build/deltaq_*.deb ca-certificates && \
    rm -rf /var/lib/apt/lists/* && \
    install -d -o deltaq -g deltaq -m 700 /var/lib/deltaq /var/lib/deltaq/backups
COPY --chmod=644 deploy/docker/deltaqd.toml /etc/deltaq/deltaqd.toml

USER deltaq
VOLUME /var/lib/deltaq
EXPOSE 7407 7408
ENTRYPOINT ["deltaqd", "--config", "/etc/deltaq/deltaqd.toml"]
