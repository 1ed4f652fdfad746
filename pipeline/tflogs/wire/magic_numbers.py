"""The first bytes of compressed files and of archives."""

GZIP, ZSTD, XZ, BZIP2 = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ\0", b"BZh"
ZIP = b"PK\x03\x04"
TAR_BLOCK_BYTES = 512
_TAR_MAGIC_OFFSET = 257


def is_tar(head: bytes) -> bool:
    return head.startswith((b"ustar\0", b"ustar  \0"), _TAR_MAGIC_OFFSET)
