"""The kinds of error, for programs to tell apart. They are public, so never rename one."""

from enum import StrEnum, auto


class Code(StrEnum):
    """A code's value is its name in lower case."""

    # Options
    INVALID_VALUE = auto()  # an option's value is of the wrong kind or out of range
    UNKNOWN_NAME = auto()  # no such choice, clip, region, model or person
    CONFLICTING_OPTIONS = auto()
    MISSING_OPTION = auto()
    NO_OWNER = auto()  # neither an original nor a photo says who must be hidden

    # Reading files
    NOT_FOUND = auto()
    UNREADABLE = auto()  # the system refuses to read it
    DAMAGED = auto()
    INVALID_NUMBERS = auto()
    EMPTY = auto()  # it holds no avatar, Gaussian, frame, photo or result
    TOO_LARGE = auto()
    NOT_AN_AVATAR = auto()
    SEVERAL_AVATARS = auto()
    MISSING_PART = auto()  # a file or an entry that belongs with it
    PARTS_DO_NOT_FIT = auto()
    UNSUPPORTED = auto()  # a version, a feature or an operation that AEGIS lacks for this format
    INVALID_LIST = auto()  # a list of photos or pairs

    # Rigs and motion
    NEEDS_FLAME = auto()
    NO_SUCH_POSE = auto()
    INVALID_MOTION = auto()
    MOTION_DOES_NOT_FIT = auto()
    UNCLEAR_RATE = auto()  # a take does not tell how fast it plays

    # Writing files
    WRONG_SUFFIX = auto()
    WOULD_OVERWRITE = auto()
    CANNOT_WRITE = auto()
    DOES_NOT_FIT_FORMAT = auto()

    # Faces and masks
    NO_FACE = auto()
    SEVERAL_FACES = auto()
    MISSING_PHOTOS = auto()
    PHOTO_OF_ANOTHER_PERSON = auto()
    NOTHING_TO_MASK = auto()
    ANOTHER_AVATAR = auto()  # the original is not what the mask was made from
    NO_STAND_IN = auto()  # a face was to be chosen, and the avatar or the preset takes none
    CANNOT_WARM_START = auto()
    FRAMES_DO_NOT_FIT = auto()  # masked and unmasked frames differ in their number, size or shot
    UNMASKED_IN_DELIVERY = auto()
    MISREAD_AVATAR = auto()  # it was imported by a release that misread its file

    # Models and devices
    INVALID_MODEL_LIST = auto()
    MODEL_MISSING = auto()
    DOWNLOAD_FAILED = auto()
    UNUSABLE_MODEL = auto()
    RECOGNIZER_ROLES = auto()  # none is left to mask on, or one would judge itself
    DOUBTFUL_THRESHOLD = auto()
    NO_DEVICE = auto()
    NO_GSPLAT = auto()
    GPU_FAILED = auto()

    # Jobs, batches and the system
    NOT_A_BATCH = auto()  # the folder is one avatar, or a batch's output
    BATCH_CHANGED = auto()
    BATCH_RUNNING = auto()
    NO_CLUSTER = auto()
    WRONG_VERSION = auto()  # the add-on and the backend are of different releases
    PROCESS_DIED = auto()
    CANCELLED = auto()
    CHECK_FORGOTTEN = auto()  # the worker no longer has the check that a report was to reuse
    OUT_OF_MEMORY = auto()
    SYSTEM = auto()  # any other refusal by the operating system
