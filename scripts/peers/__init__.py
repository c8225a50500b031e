"""What mfseg is measured against."""
