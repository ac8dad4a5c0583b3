"""Ready steps for common providers. Each module is public, and needs the extra of its name."""
