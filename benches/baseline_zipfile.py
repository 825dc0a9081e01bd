"""Extracts an archive with Python's zipfile.

usage: python -m benches.baseline_zipfile ZIP OUT_DIR THREADS
"""

import sys
import zipfile


def extract_archive(source: str, output_directory: str, thread_count: int) -> None:
    with zipfile.ZipFile(source) as archive:
        if thread_count == 1:
            return archive.extractall(output_directory)
        from concurrent.futures import ThreadPoolExecutor

        # zlib releases the GIL, so members are decompressed in parallel.
        with ThreadPoolExecutor(thread_count) as pool:
            list(pool.map(lambda name: archive.extract(name, output_directory), archive.namelist()))


if __name__ == "__main__":
    extract_archive(sys.argv[1], sys.argv[2], int(sys.argv[3]))
