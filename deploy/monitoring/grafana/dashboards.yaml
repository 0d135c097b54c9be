apiVersion: 1
providers:
  - name: stator
    type: file
    options: {path: /etc/grafana/dashboards}
