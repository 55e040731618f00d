# Prometheus rules for a job named `phasescope` that scrapes /metrics. runbook.md has each alert.
groups:
  - name: phasescope
    rules:
      - alert: KnobsDisplaced
        expr: phasescope_alarm{name="KnobsDisplaced"} == 1
        labels: { severity: critical }
        annotations: { summary: A scan may have left a magnet away from its starting value }
      - alert: ServerDown
        expr: up{job="phasescope"} == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "The server does not answer, so no other alert can fire" }
      - alert: ProcessDown
        expr: phasescope_alarm{name="ProcessDown"} == 1
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "Redis, the watcher, the IOC or every worker is down" }
      - alert: ScanFailed
        expr: phasescope_alarm{name="ScanFailed"} == 1
        labels: { severity: warning }
        annotations: { summary: The newest scan failed }
      - alert: DiskLow
        expr: phasescope_alarm{name="DiskLow"} == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: Scans are refused for lack of disk space }
      - alert: Drift
        expr: phasescope_alarm{name="Drift"} == 1
        labels: { severity: info }
        annotations: { summary: The beam has moved away from the reference scan }
      - alert: Backlog
        expr: phasescope_pending_scans > 10
        for: 15m
        labels: { severity: warning }
        annotations: { summary: Scans arrive faster than the workers archive them }
