"""The ThreadLang compiler."""
