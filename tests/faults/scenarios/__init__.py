"""Every module here is loaded, and adds its scenarios with `@scenario`."""
