"""The use cases and settings that the plugin and the command share."""
