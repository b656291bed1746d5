"""OAuth for Gmail and Microsoft 365: sign-in, and the storage and renewal of tokens."""
