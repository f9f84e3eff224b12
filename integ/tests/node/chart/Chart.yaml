apiVersion: v2
name: model-server
description: A model server that knows nothing of sagekeel.
version: 1.0.0
