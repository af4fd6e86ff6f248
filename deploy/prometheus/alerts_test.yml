# promtool test rules alerts_test.yml

rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an old backlog alerts once, also across a change of server
    interval: 1m
    input_series:
      - {series: 'deltaq_problem{kind="old_backlog", instance="a", subscription="lake", severity="critical"}', values: "1x3 stale"}
      - {series: 'deltaq_problem{kind="old_backlog", instance="b", subscription="lake", severity="critical"}', values: "_x4 1x10"}
    alert_rule_test:
      - {eval_time: 4m, alertname: DeltaqSubscriptionStuck}
      - eval_time: 6m
        alertname: DeltaqSubscriptionStuck
        exp_alerts:
          - exp_labels: {kind: old_backlog, severity: critical, subscription: lake}
            exp_annotations: {summary: "Records have waited too long for lake"}
      - {eval_time: 6m, alertname: DeltaqProblem}

  - name: a request that fails again and again alerts, and one that is soon repeated does not
    interval: 1m
    input_series:
      - {series: 'deltaq_problem{kind="request_failed", subscription="lake"}', values: "1 stale 1 1 stale 1 stale 1 1 stale 1 1"}
      - {series: 'deltaq_problem{kind="request_failed", subscription="dwh"}', values: "1 1 stale"}
    alert_rule_test:
      - eval_time: 11m
        alertname: DeltaqRequestFailed
        exp_alerts:
          - exp_labels: {kind: request_failed, subscription: lake}
            exp_annotations: {summary: "A request of lake has failed"}

  - name: a subscription that is cut off alerts at once
    interval: 1m
    input_series:
      - {series: 'deltaq_problem{kind="cut_off", subscription="lake"}', values: "_ 1"}
    alert_rule_test:
      - {eval_time: 0m, alertname: DeltaqSubscriptionCutOff}
      - eval_time: 1m
        alertname: DeltaqSubscriptionCutOff
        exp_alerts:
          - exp_labels: {kind: cut_off, subscription: lake}
            exp_annotations: {summary: "lake needs a reset and a new init"}

  - name: an extractor alerts if it keeps failing, falls silent, or holds back much log
    interval: 1m
    input_series:
      - {series: 'deltaq_problem{kind="extractor_failed", source="orders", extractor="erp"}', values: "1x15"}
      - {series: 'deltaq_problem{kind="extractor_failed", source="items", extractor="erp"}', values: "1 stale"}
      - {series: 'deltaq_problem{kind="extractor_silent", source="items", extractor="erp"}', values: "1x15"}
      - {series: 'deltaq_problem{kind="log_retained", source="erp-pipeline"}', values: "1x15"}
    alert_rule_test:
      - eval_time: 10m
        alertname: DeltaqExtractorFailed
        exp_alerts:
          - exp_labels: {kind: extractor_failed, source: orders, extractor: erp}
            exp_annotations: {summary: "Extractor erp of orders is failing"}
      - eval_time: 10m
        alertname: DeltaqExtractorSilent
        exp_alerts:
          - exp_labels: {kind: extractor_silent, source: items, extractor: erp}
            exp_annotations: {summary: "Extractor erp of items has fallen silent"}
      - {eval_time: 10m, alertname: DeltaqSourceLogRetained}
      - eval_time: 15m
        alertname: DeltaqSourceLogRetained
        exp_alerts:
          - exp_labels: {kind: log_retained, source: erp-pipeline}
            exp_annotations: {summary: "The source of erp-pipeline keeps much of its log for deltaq"}

  - name: little space alerts before none does
    interval: 1m
    input_series:
      - {series: 'deltaq_problem{kind="store_low", instance="small"}', values: "1x6 stale"}
      - {series: 'deltaq_problem{kind="store_full", instance="small"}', values: "_x7 1x2"}
    alert_rule_test:
      - eval_time: 6m
        alertname: DeltaqDiskLow
        exp_alerts:
          - exp_labels: {kind: store_low, instance: small}
            exp_annotations: {summary: "small is running out of space"}
      - {eval_time: 6m, alertname: DeltaqDiskFull}
      - eval_time: 9m
        alertname: DeltaqDiskFull
        exp_alerts:
          - exp_labels: {kind: store_full, instance: small}
            exp_annotations: {summary: "small refuses pushes for lack of space"}

  - name: a server alerts if it is gone or not ready
    interval: 1m
    input_series:
      - {series: 'up{job="deltaq", instance="gone"}', values: "0x3"}
      - {series: 'deltaq_problem{kind="server_not_ready", instance="unready"}', values: "1x3"}
    alert_rule_test:
      - eval_time: 3m
        alertname: DeltaqDown
        exp_alerts:
          - exp_labels: {severity: critical, job: deltaq, instance: gone}
            exp_annotations: {summary: "gone is down, or cannot serve a source system"}
          - exp_labels: {severity: critical, kind: server_not_ready, instance: unready}
            exp_annotations: {summary: "unready is down, or cannot serve a source system"}

  - name: any other kind alerts too
    interval: 1m
    input_series:
      - {series: 'deltaq_problem{kind="loader_silent", system="erp", subscription="dwh", instance="a"}', values: "1x3"}
    alert_rule_test:
      - eval_time: 3m
        alertname: DeltaqProblem
        exp_alerts:
          - exp_labels: {kind: loader_silent, system: erp, subscription: dwh}
            exp_annotations: {summary: "loader_silent in erp: dwh"}
