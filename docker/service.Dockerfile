# The candidate service, with no TensorFlow: it gets its vectors from TF Serving. Build from the project's root.
ARG BASE_IMAGE=python:3.14-slim-trixie

FROM ${BASE_IMAGE} AS build
COPY . /source
WORKDIR /source
# The versions are in constraints.txt.
# hadolint ignore=DL3013
RUN python3 -m venv /opt/shortlist \
    && /opt/shortlist/bin/pip install -q --no-cache-dir -c constraints.txt --group service \
    && /opt/shortlist/bin/pip install -q --no-cache-dir --no-deps .

FROM ${BASE_IMAGE}
COPY --from=build /opt/shortlist /opt/shortlist
RUN useradd --uid 10001 shortlist
ENV PATH=/opt/shortlist/bin:$PATH HOME=/tmp
USER 10001
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as web; web.build_opener(web.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["shortlist"]
CMD ["serve", "/releases", "--host", "0.0.0.0", "--tf-serving", "tf-serving:8501"]
