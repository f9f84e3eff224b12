apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels:
    app.kubernetes.io/managed-by: {{ .Release.Service }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name }}
    spec:
      containers:
        - name: server
          image: {{ .Values.image | quote }}
          command:
            {{- toYaml .Values.command | nindent 12 }}
          env:
            {{- range $name, $value := .Values.environment }}
            - name: {{ $name }}
              value: {{ $value | quote }}
            {{- end }}
          ports:
            - containerPort: 8080
              {{- with .Values.portName }}
              name: {{ . }}
              {{- end }}
          readinessProbe:
            httpGet:
              path: /ping
              port: {{ .Values.portName | default 8080 }}
            periodSeconds: 1
          {{- with .Values.stopDelaySeconds }}
          lifecycle:
            preStop:
              sleep:
                seconds: {{ . }}
          {{- end }}
          volumeMounts:
            - name: weights
              mountPath: /opt/ml/model
      volumes:
        - name: weights
          hostPath:
            path: /run/s3/chat-1
