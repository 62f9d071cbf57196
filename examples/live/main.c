/* Upscales a moving scene in a window. upscaler.c has all the calls to Graft. */
#include "game.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAME_MILLISECONDS = 16 };

static int usage(void) {
    fputs("Usage: live [--headless FRAMES] GRAPH\n"
          "GRAPH is a 2x upscaler, such as graphs/upscale.json.\n"
          "--headless draws that many frames without a window.\n",
          stderr);
    return 2;
}

int main(int argc, char **argv) {
    long frames = 0; /* no limit */
    if (argc == 4 && strcmp(argv[1], "--headless") == 0) {
        char *end;
        frames = strtol(argv[2], &end, 10);
        if (frames <= 0 || *end)
            return usage();
        SDL_setenv("SDL_VIDEODRIVER", "dummy", true);
    } else if (argc != 2 || argv[1][0] == '-') {
        return usage();
    }

    game live;
    graft_error error;
    bool opened = game_open(&live, argv[argc - 1], &error);
    long drawn = 0;
    long upscaled = 0;
    for (Uint32 start = SDL_GetTicks(); opened && game_frame(&live); start = SDL_GetTicks()) {
        upscaled += live.finished != NULL;
        if (++drawn == frames)
            break;
        Uint32 spent = SDL_GetTicks() - start;
        SDL_Delay(spent < FRAME_MILLISECONDS ? FRAME_MILLISECONDS - spent : 0);
    }
    if (opened)
        printf("%ld frames drawn, %ld pictures upscaled\n", drawn, upscaled);
    else
        fprintf(stderr, "live: %s\n", error.message);
    game_close(&live);
    return !opened;
}
