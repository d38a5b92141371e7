defaults:
  timeout: {limit: 2s}
commands:
  users.get:
    retry: {enabled: true, max_attempts: 4}
    circuit.failure_rate: 30%
