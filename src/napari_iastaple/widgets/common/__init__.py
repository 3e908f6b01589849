"""Small widgets that all the docks share. Text from users is always shown as plain text."""
