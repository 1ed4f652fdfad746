"""Makes the alerts and the weekly report, and delivers them by mail and to webhooks."""
