---
# Source: chat/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: chat}
data:
  temperature: '1.0'   # Kept as it is typed.
  prompt: |
    Answer briefly.
    ---
    模型
---
# Source: chat/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: chat
spec:
  selector:
    app: chat
  ports:
    - name: web
      port: 80
      targetPort: 8000 # The model.
---
# Source: chat/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
  labels:
    app: chat
spec:
  replicas: 3
  selector:
    matchLabels:
      app: chat
  template:
    metadata:
      creationTimestamp: null
      labels:
        app: chat
    spec:
      affinity:
      containers:
      - name: server
        image: "example.com/chat:1" # Pinned.
        # The port must match the Service's.
        args: ["--port", "8000"]
        ports:
        - name: http
          containerPort: 8000
        readinessProbe:
          httpGet: {path: /health, port: http}
        env:
        - name: GREETING
          value: |
            Hello.

              Indented.
        resources:
          limits:
            nvidia.com/gpu: 1
      # Only GPU nodes.
      nodeSelector:
        gpu: "true"
