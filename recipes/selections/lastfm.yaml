# The selection that Atomic HINs reports for LastFM: an artist is its tags, and a user is their artists' tags.
format_version: 1
depth: 0
nodes: {tag: true}
