ARG BASE=debian:13-slim
FROM ${BASE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        nginx libnginx-mod-http-lua \
    && rm -rf /var/lib/apt/lists/* \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} +

COPY entrypoint.sh healthcheck.sh pre-stop.sh configure.conf nginx.conf settings.toml /opt/sagekeel/
COPY lua /opt/sagekeel/lua
RUN chmod -R u=rwX,go=rX /opt/sagekeel

ENV SAGEKEEL_LISTEN=:8081 SAGEKEEL_ADMIN_LISTEN=:9113
USER 10001:10001
# The only folder that is written to. As a volume, it is writable under `docker run --read-only`.
VOLUME /tmp
EXPOSE 8081 9113
HEALTHCHECK --interval=10s --timeout=3s --start-period=5s \
    CMD ["/bin/bash", "/opt/sagekeel/healthcheck.sh"]
ENTRYPOINT ["/bin/sh", "/opt/sagekeel/entrypoint.sh"]
CMD []
