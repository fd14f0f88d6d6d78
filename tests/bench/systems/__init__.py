"""Each system measured, behind the one interface of `site.Site`."""
