# The CPU server with the example models. BASE must be a Debian 12 image.
#   docker build --tag stator . && docker run --rm -p 8000-8002:8000-8002 stator
# To serve your own models, mount a repository over /models.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
# A layer of its own, so that a change to the source does not install the toolchain again.
COPY dev ./
RUN ./dev setup
COPY . .
RUN CCACHE_DISABLE=1 ./dev build && strip build/stator
# The packages that own the libraries the binary links, so that no list here can go stale.
RUN objdump -p build/stator | awk '$1 == "NEEDED" { print "*/" $2 }' > libraries \
    && xargs -a libraries dpkg-query --search > owners \
    && cut -d: -f1 owners | sort -u > runtime-packages

FROM ${BASE}
COPY --from=build /src/runtime-packages /usr/local/share/stator/
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive xargs -a /usr/local/share/stator/runtime-packages \
        apt-get install -y -qq --no-install-recommends \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin stator
COPY --from=build /src/build/stator /usr/local/bin/
COPY deploy/models /models
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001
EXPOSE 8000 8001 8002
ENTRYPOINT ["stator"]
CMD ["serve", "--model-repository", "/models", "--host", "0.0.0.0"]
