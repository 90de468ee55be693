"""What every part needs: errors, messages, files, settings, arrays, parallel work, phones and segments."""
