"""The plugins that come with flowzoo. Each module here has an entry point of its own."""
