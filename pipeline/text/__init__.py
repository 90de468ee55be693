"""From transcripts and phone symbols to pronunciations in one inventory."""
