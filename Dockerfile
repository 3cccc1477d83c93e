# Liftline alone, for a container for each task: docker build --target liftline --tag liftline .
FROM python:3.14-slim AS liftline

ARG EXTRAS=postgres,sequence
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[$EXTRAS]" && rm -r /source
ENV HOME=/tmp USER=liftline
WORKDIR /tmp
USER 50000

# Airflow and Liftline together, for docker-compose.yml.
FROM python:3.14-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[celery,postgres,sequence]" \
    && mkdir -p /airflow/dags /airflow/logs \
    && cp /source/dags/liftline_campaigns.py /airflow/dags/ \
    && rm -r /source \
    && chmod 1777 /airflow /airflow/logs

# Compose runs the image under your own user id, which has no name or home inside it.
ENV AIRFLOW_HOME=/airflow HOME=/airflow USER=airflow
WORKDIR /airflow
USER 50000
