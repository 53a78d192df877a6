"""Every limit that a submission meets. docs/grading.md lists them."""

MB = 2**20

SECONDS = 30.0  # for one cell or one call, unless --timeout says otherwise
TIMEOUTS = 30  # a whole submission may take this many times as long
CHECK_SECONDS = 60.0  # of CPU time, for a check to work on what an answer returned
MEMORY = 2048 * MB  # of a submission and its child processes together, beyond what the libraries take
PROCESSES = 64
WRITTEN_FILE = 100 * MB
RESULT = 64 * MB  # of what one call returns
RESULT_TEXT = 8 * MB  # of that, outside arrays

FILE = 50 * MB  # a notebook or script, with its outputs
CODE = 2 * MB  # of that, in cells
WORDS = 20_000  # characters of one written answer
INNER_ZIP = 200 * MB  # a zip inside a zip, which is held in memory
ZIP_CONTENT = 1024 * MB  # all that is unpacked from one zip among the submissions
ZIP_ENTRIES = 20_000
ZIP_DEPTH = 4
