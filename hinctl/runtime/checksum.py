"""An exported network ends in a metadata entry with the CRC-32 of all bytes before it."""

import zlib

KEY = b"hinctl.crc32"
# Protocol buffers can be extended by appending: ModelProto's field 14, and in it an entry's fields 1 and 2.
ENTRY_START = b"\x72%c\x0a%c%s\x12\x08" % (len(KEY) + 12, len(KEY), KEY)


def sealed(network: bytes) -> bytes:
    return network + _entry(network)


def is_sealed(network: bytes) -> bool:
    return ENTRY_START in network[-2 * len(ENTRY_START) :]


def is_intact(network: bytes) -> bool:
    return network.endswith(_entry(memoryview(network)[: -len(_entry(b""))]))


def _entry(content: bytes | memoryview) -> bytes:
    return ENTRY_START + b"%08x" % zlib.crc32(content)
