"""Small widgets that all pages share. Text from users is always shown as plain text."""
