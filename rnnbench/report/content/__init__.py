"""What a report says: sentences, tables and records, in no particular format."""
