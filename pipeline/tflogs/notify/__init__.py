"""The weekly report and the alerts, on a schedule."""
