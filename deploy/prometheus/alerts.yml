# Alert rules for deltaq. The server decides what is a problem, so these fire for what the monitor
# and `deltaq check` list. `deltaq check --all-systems --advice` says what to do.
#
# A source system may move to another server, so its rules leave out the label `instance`.

groups:
  - name: deltaq
    rules:
      - alert: DeltaqSubscriptionStuck
        expr: max without (instance) (deltaq_problem{kind="old_backlog"})
        for: 5m
        annotations:
          summary: "Records have waited too long for {{ $labels.subscription }}"

      - alert: DeltaqRequestFailed
        # A loader that keeps trying reopens its request in between.
        expr: max without (instance) (max_over_time(deltaq_problem{kind="request_failed"}[5m]))
        for: 10m
        annotations:
          summary: "A request of {{ $labels.subscription }} has failed"

      - alert: DeltaqSubscriptionCutOff
        expr: max without (instance) (deltaq_problem{kind="cut_off"})
        annotations:
          summary: "{{ $labels.subscription }} needs a reset and a new init"

      - alert: DeltaqExtractorFailed
        expr: max without (instance) (deltaq_problem{kind="extractor_failed"})
        for: 10m
        annotations:
          summary: "Extractor {{ $labels.extractor }} of {{ $labels.source }} is failing"

      - alert: DeltaqExtractorSilent
        expr: max without (instance) (deltaq_problem{kind="extractor_silent"})
        for: 5m
        annotations:
          summary: "Extractor {{ $labels.extractor }} of {{ $labels.source }} has fallen silent"

      - alert: DeltaqSourceLogRetained
        expr: max without (instance) (deltaq_problem{kind="log_retained"})
        for: 15m
        annotations:
          summary: "The source of {{ $labels.source }} keeps much of its log for deltaq"

      - alert: DeltaqDiskLow
        expr: deltaq_problem{kind="store_low"}
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} is running out of space"

      - alert: DeltaqDiskFull
        expr: deltaq_problem{kind="store_full"}
        for: 1m
        annotations:
          summary: "{{ $labels.instance }} refuses pushes for lack of space"

      - alert: DeltaqDown
        expr: up{job="deltaq"} == 0 or deltaq_problem{kind=~"server_not_ready|database_down|system_unavailable"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or cannot serve a source system"

      - alert: DeltaqProblem
        # Every kind without a rule of its own, also those of later releases.
        expr: >
          max without (instance) (deltaq_problem{
            kind!~"old_backlog|request_failed|cut_off|extractor_failed|extractor_silent|log_retained",
            kind!~"store_low|store_full|server_not_ready|database_down|system_unavailable"})
        for: 2m
        annotations:
          summary: "{{ $labels.kind }} in {{ $labels.system }}: {{ $labels.subscription }}{{ $labels.source }}"
