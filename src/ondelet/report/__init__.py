"""One self-contained HTML page that tells a non-specialist how far to trust a run, and a table of its predictions."""

from ondelet.report.page import training_attachments, update_attachments, write_report

__all__ = ["training_attachments", "update_attachments", "write_report"]
