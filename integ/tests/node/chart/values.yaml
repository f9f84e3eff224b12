replicas: 2
image: localhost/model:1
command: []
environment: {}
# Empty for a port with no name.
portName: http
# How long a stopping pod serves on before its server gets SIGTERM.
stopDelaySeconds: 0
