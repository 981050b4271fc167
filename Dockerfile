# A Dataflow worker with textshards and its libraries. Python's minor version and Beam's version must be
# those of the machine that submits the job.
ARG PYTHON=3.11
ARG BEAM=2.79.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM}
ARG BEAM

COPY pyproject.toml README.md LICENSE /opt/textshards/
COPY builders /opt/textshards/builders
COPY checksums /opt/textshards/checksums
COPY datasets /opt/textshards/datasets
RUN pip install --no-cache-dir "/opt/textshards[gcp]" "apache-beam==${BEAM}"
