# Build from the repository's root: docker build -f docker/Dockerfile -t inkproof .
ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN apt-get update && apt-get install --yes --no-install-recommends binutils && python3 -m venv /opt/inkproof
COPY . /source
# "[heic]" adds HEIC, whose decoder is under the GPL.
ARG EXTRAS=""
RUN /opt/inkproof/bin/pip install --no-compile --constraint /source/constraints.txt "/source${EXTRAS}" \
    && /opt/inkproof/bin/pip uninstall --yes pip
# Never used by the service: the libraries' tests and debug symbols, and ONNX Runtime's copy for C programs.
RUN cd /opt/inkproof/lib/python*/site-packages \
    && find . -type d -name tests -prune -exec rm -r {} + \
    && rm -rf onnxruntime/capi/libonnxruntime.so* \
    && find . -name "*.so" -not -path "*.libs/*" -exec strip --strip-unneeded {} +

FROM ${BASE}
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data inkproof \
    && install --directory --owner inkproof --group inkproof --mode 700 /data
COPY --from=build /opt/inkproof /opt/inkproof
ENV PATH=/opt/inkproof/bin:/usr/local/bin:/usr/bin:/bin INKPROOF_DATA_DIR=/data
# Compiles only what a start imports, which the service's own user could not write. It also checks the trimming.
RUN python3 -c "import inkproof.api.app, inkproof.cli.main, inkproof.imaging.io.pdf_renderer, inkproof.inference.engine, \
inkproof.api.server, alembic.command, psycopg, sklearn.svm, sqlalchemy.dialects.postgresql, sqlalchemy.dialects.sqlite, uvicorn"
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# The service listens only after its migration, which can take hours on a large database.
HEALTHCHECK --interval=10s --timeout=5s --start-period=6h \
    CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["inkproof"]
CMD ["serve", "--host", "0.0.0.0"]
