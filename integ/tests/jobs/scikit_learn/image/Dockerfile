# Like AWS's scikit-learn image: AWS's training toolkit as `train`, and a model server as `serve`.
ARG BASE=debian:13-slim
FROM ${BASE}
COPY python /usr/local
COPY packages /opt/packages
COPY train serve /usr/local/bin/
ENV PYTHONPATH=/opt/packages
# Compiles the modules that jobs import, as installing with pip would have.
RUN python3 -c "import sagemaker_training.trainer, sklearn.linear_model, sklearn.metrics"
