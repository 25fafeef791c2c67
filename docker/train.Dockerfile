# The batch jobs. Build from the project's root; --build-arg DEVICE=gpu adds CUDA's libraries, and
# --build-arg TEXT_ENCODER=yes those of --text-encoder.
ARG BASE_IMAGE=python:3.14-slim-trixie

FROM ${BASE_IMAGE} AS build
ARG DEVICE=cpu
ARG TEXT_ENCODER=no
COPY . /source
WORKDIR /source
# The versions are in constraints.txt.
# hadolint ignore=DL3013
RUN case "$DEVICE" in cpu) package=. ;; gpu) package='.[gpu]' ;; *) echo "DEVICE is cpu or gpu" && exit 2 ;; esac \
    && python3 -m venv /opt/shortlist \
    && /opt/shortlist/bin/pip install -q --no-cache-dir -c constraints.txt "$package" \
    && if [ "$TEXT_ENCODER" = yes ]; then /opt/shortlist/bin/pip install -q --no-cache-dir -c constraints.txt '.[text]'; fi

FROM ${BASE_IMAGE}
COPY --from=build /opt/shortlist /opt/shortlist
RUN useradd --uid 10001 shortlist && install -d -o shortlist /work
ENV PATH=/opt/shortlist/bin:$PATH HOME=/tmp
USER 10001
WORKDIR /work
ENTRYPOINT ["shortlist"]
CMD ["--help"]
