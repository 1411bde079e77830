"""A finished run's `report.html`."""
