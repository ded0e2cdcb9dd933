/* A webcam for LD_PRELOAD, written against the kernel's own header. Its "device" is a file that
 * holds one frame. FAKE_FORMAT is its four-character code; FAKE_FAULT is busy, frozen or unplugged. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/videodev2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WIDTH = 320, HEIGHT = 240, STRIDE = 2 * WIDTH + 32 };

static int refuse(int code) {
    errno = code;
    return -1;
}

int ioctl(int fd, unsigned long request, void *argument) {
    static unsigned char frames;
    if (_IOC_TYPE(request) != 'V') {
        int (*real)(int, unsigned long, void *) = dlsym(RTLD_NEXT, "ioctl");
        return real(fd, request, argument);
    }
    const char *fault = getenv("FAKE_FAULT");
    __u32 format;
    memcpy(&format, getenv("FAKE_FORMAT"), 4);
    struct stat file;
    fstat(fd, &file);
    struct v4l2_buffer *buffer = argument;

    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP: {
        __u32 can = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        *(struct v4l2_capability *)argument =
            (struct v4l2_capability){.capabilities = can | V4L2_CAP_DEVICE_CAPS, .device_caps = can};
        return 0;
    }
    case VIDIOC_ENUM_FMT: {
        struct v4l2_fmtdesc *description = argument;
        description->pixelformat = description->index ? format : V4L2_PIX_FMT_H264;
        return description->index < 2 ? 0 : refuse(EINVAL);
    }
    case VIDIOC_S_FMT: {
        struct v4l2_pix_format *pixels = &((struct v4l2_format *)argument)->fmt.pix;
        if (!strcmp(fault, "busy")) return refuse(EBUSY);
        if (pixels->pixelformat != format) return refuse(EINVAL);
        pixels->width = WIDTH;
        pixels->height = HEIGHT;
        pixels->bytesperline = format == V4L2_PIX_FMT_YUYV ? STRIDE : 0;
        return 0;
    }
    case VIDIOC_QUERYBUF:
        buffer->length = file.st_size;
        buffer->m.offset = 0;
        return 0;
    case VIDIOC_DQBUF:
        usleep(20000);
        if (++frames > 5 && !strcmp(fault, "unplugged")) return refuse(ENODEV);
        /* The byte at FAKE_NOISE_AT stands in for the sensor's noise. The last one is padding. */
        off_t noisy = strcmp(fault, "frozen") ? atoi(getenv("FAKE_NOISE_AT")) : file.st_size - 1;
        if (pwrite(fd, &(char){1 + frames % 200}, 1, noisy) != 1) return -1;
        buffer->index = frames % 2;
        /* As from a real webcam, the first frame is damaged. */
        buffer->flags = frames == 1 ? V4L2_BUF_FLAG_ERROR : 0;
        buffer->bytesused = frames == 1 ? 100 : file.st_size;
        return 0;
    case VIDIOC_REQBUFS:
    case VIDIOC_QBUF:
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
        return 0;
    default:
        return refuse(ENOTTY);
    }
}
