#include "display.h"

#include "font.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { FIRST_WIDTH = 640, FIRST_HEIGHT = 400, LEAST_SIDE = 32 }; /* of the picture */
enum {
    MARGIN = 16,
    LINE = GLYPH_HEIGHT + 3,
    LABEL_WIDTH = 19 * GLYPH_WIDTH,
    PLOT_MILLISECONDS = 40
};

#define SIXTY_HERTZ (1000.0F / 60)

enum {
    BACKGROUND = 0x12141C,
    WELL = 0x1C202C,
    GREY = 0x4A5268,
    DIM = 0x8A93A8,
    BRIGHT = 0xECEFF6,
    GREEN = 0x62DDA0,
    AMBER = 0xFFC257,
    RED = 0xFF7480
};

static void set_colour(const display *screen, Uint32 rgb) {
    SDL_SetRenderDrawColor(screen->renderer, rgb >> 16, rgb >> 8 & 255, rgb & 255, 255);
}

static void fill(const display *screen, Uint32 colour, SDL_Rect area) {
    set_colour(screen, colour);
    SDL_RenderFillRect(screen->renderer, &area);
}

GRAFT_PRINTF(5, 6)
static void print(const display *screen, Uint32 colour, int x, int y, const char *format, ...) {
    char text[sizeof(journal_line)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    set_colour(screen, colour);
    font_draw(screen->renderer, x, y, text);
}

bool display_open(display *screen) {
    *screen = (display){.divider = 0.5F};
    screen->window = SDL_CreateWindow("Graft live", SDL_WINDOWPOS_CENTERED, SDL_WINDOWPOS_CENTERED,
                                      FIRST_WIDTH + PANEL_WIDTH, FIRST_HEIGHT + PANEL_HEIGHT,
                                      SDL_WINDOW_RESIZABLE);
    if (!screen->window)
        return false;
    SDL_SetWindowMinimumSize(screen->window, LEAST_SIDE + PANEL_WIDTH, LEAST_SIDE + PANEL_HEIGHT);
    SDL_SetHint(SDL_HINT_RENDER_SCALE_QUALITY, "linear");
    screen->renderer = SDL_CreateRenderer(screen->window, -1, 0);
    return screen->renderer;
}

void display_close(display *screen) {
    if (screen->renderer)
        SDL_DestroyRenderer(screen->renderer); /* and its textures */
    if (screen->window)
        SDL_DestroyWindow(screen->window);
}

/* ---- The picture ---- */

static SDL_Point picture_size(const display *screen) {
    SDL_Point window;
    SDL_GetWindowSize(screen->window, &window.x, &window.y);
    return (SDL_Point){SDL_max(window.x - PANEL_WIDTH, LEAST_SIDE) / UPSCALE * UPSCALE,
                       SDL_max(window.y - PANEL_HEIGHT, LEAST_SIDE) / UPSCALE * UPSCALE};
}

SDL_Point display_wanted_size(const display *screen) {
    SDL_Point picture = picture_size(screen);
    return (SDL_Point){picture.x / UPSCALE, picture.y / UPSCALE};
}

static void upload(const display *screen, SDL_Texture **texture, bool resized, int scale,
                   const void *pixels) {
    if (resized && *texture)
        SDL_DestroyTexture(*texture);
    if (resized)
        *texture =
            SDL_CreateTexture(screen->renderer, SDL_PIXELFORMAT_RGBA32, SDL_TEXTUREACCESS_STREAMING,
                              screen->size.x * scale, screen->size.y * scale);
    SDL_UpdateTexture(*texture, NULL, pixels, screen->size.x * scale * PIXEL_BYTES);
}

void display_take_frames(display *screen, const pipeline *finished) {
    SDL_Point size = {finished->made_for.width, finished->made_for.height};
    bool resized = size.x != screen->size.x || size.y != screen->size.y;
    screen->size = size;
    upload(screen, &screen->before, resized, 1, finished->small);
    upload(screen, &screen->after, resized, UPSCALE, finished->large);
}

void display_move_divider(display *screen, int x) {
    int width = picture_size(screen).x;
    screen->divider = (float)SDL_clamp(x, 0, width) / (float)width;
}

static void draw_label(const display *screen, int x, const char *name, int scale) {
    fill(screen, BACKGROUND, (SDL_Rect){x, MARGIN / 2, LABEL_WIDTH, GLYPH_HEIGHT + MARGIN / 2});
    print(screen, BRIGHT, x + GLYPH_WIDTH, MARGIN * 3 / 4, "%-8s %4dx%d", name,
          screen->size.x * scale, screen->size.y * scale);
}

static void draw_picture(const display *screen, SDL_Point size) {
    SDL_Rect whole = {0, 0, size.x, size.y};
    int split = (int)(screen->divider * (float)size.x);
    SDL_RenderCopy(screen->renderer, screen->before, NULL, &whole);
    if (split < size.x) {
        SDL_RenderSetClipRect(screen->renderer, &(SDL_Rect){split, 0, size.x - split, size.y});
        SDL_RenderCopy(screen->renderer, screen->after, NULL, &whole);
    }
    SDL_RenderSetClipRect(screen->renderer, &whole);
    fill(screen, BRIGHT, (SDL_Rect){split - 1, 0, 2, size.y});
    draw_label(screen, split - MARGIN / 2 - LABEL_WIDTH, "bilinear", 1);
    draw_label(screen, split + MARGIN / 2, "network", UPSCALE);
    SDL_RenderSetClipRect(screen->renderer, NULL);
}

/* ---- The panels ---- */

/* The failure or the rule that moved a node, if any. A table that lacks the op is no news. */
static const graft_refusal *setback_of(const graft_node_info *node) {
    for (size_t i = 0; i < node->refusal_count; i++) {
        const graft_refusal *refusal = node->refusals[i];
        if (refusal->cause == GRAFT_CAUSE_DENIED ||
            (refusal->status != GRAFT_UNSUPPORTED && refusal->status != GRAFT_DEFERRED))
            return refusal;
    }
    return NULL;
}

static void draw_placement(const display *screen, const pipeline *active, int x, int y) {
    enum { OP = 15 * GLYPH_WIDTH, BACKEND = 32 * GLYPH_WIDTH };
    print(screen, DIM, x, y, "%-15s%-17s%s", "node", "op", "backend");
    fill(screen, GREY, (SDL_Rect){x, y + LINE, PANEL_WIDTH - 2 * MARGIN, 1});
    y += LINE / 2;
    if (!active)
        print(screen, RED, x, y + LINE, "recovering");
    for (size_t i = 0; active && i < active->report->node_count; i++) {
        const graft_node_info *node = active->report->nodes[i];
        if (node->added || !node->backend)
            continue;
        y += LINE;
        print(screen, BRIGHT, x, y, "%.14s", node->name);
        print(screen, DIM, x + OP, y, "%.15s",
              strstr(node->attributes, "transposed") ? "conv transposed" : node->op);
        const graft_refusal *setback = setback_of(node);
        print(screen, setback ? AMBER : GREEN, x + BACKEND, y, "%s", node->backend);
        if (!setback)
            continue;
        y += LINE;
        print(screen, AMBER, x, y, "  moved from %s: %s", setback->backend,
              setback->cause == GRAFT_CAUSE_DENIED ? "denied" : graft_status_name(setback->status));
    }
}

static void draw_keys(const display *screen, int x, int y) {
    static const char *const keys[][2] = {
        {"B", "next backend"},     {"D", "deny transposed convolution"},
        {"F", "inject a failure"}, {"R", "reload the plugins"},
        {"drag", "the divider"},   {"Esc", "quit"}};
    for (size_t i = 0; i < SDL_arraysize(keys); i++, y += LINE) {
        print(screen, AMBER, x, y, "%s", keys[i][0]);
        print(screen, DIM, x + 6 * GLYPH_WIDTH, y, "%s", keys[i][1]);
    }
}

void display_add_time(display *screen, frame_time spent) {
    memmove(screen->times, screen->times + 1, (PLOT_FRAMES - 1) * sizeof spent);
    screen->times[PLOT_FRAMES - 1] = spent;
}

/* The part of `plot` that stands for that long. */
static SDL_Rect bar(SDL_Rect plot, float milliseconds) {
    int height = (int)(SDL_min(milliseconds / PLOT_MILLISECONDS, 1) * (float)plot.h);
    return (SDL_Rect){plot.x, plot.y + plot.h - height, plot.w, height};
}

static void draw_plot(const display *screen, int x, int y) {
    const frame_time *last = &screen->times[PLOT_FRAMES - 1];
    SDL_Rect plot = {x, y + LINE + LINE / 4, PANEL_WIDTH - 2 * MARGIN, (JOURNAL_LINES - 1) * LINE};
    print(screen, DIM, x, y, "frame %5.1f ms", last->total);
    print(screen, GREEN, x + plot.w / 2, y, "in Graft %5.1f ms", last->graft);
    fill(screen, WELL, plot);
    for (int i = 0; i < PLOT_FRAMES; i++) {
        SDL_Rect column = {x + i * plot.w / PLOT_FRAMES, plot.y, plot.w / PLOT_FRAMES, plot.h};
        fill(screen, GREY, bar(column, screen->times[i].total));
        fill(screen, GREEN, bar(column, screen->times[i].graft));
    }
    int level = bar(plot, SIXTY_HERTZ).y;
    fill(screen, BRIGHT, (SDL_Rect){x, level, plot.w, 1});
    print(screen, BRIGHT, x + GLYPH_WIDTH / 2, level - LINE, "60 Hz");
}

static void draw_journal(const display *screen, journal *events, int x, int y, int width) {
    journal_line lines[JOURNAL_LINES];
    journal_read(events, lines);
    for (int i = 0; i < JOURNAL_LINES; i++) {
        print(screen, lines[i].warning ? RED : DIM, x, y, "%.*s", SDL_max(width, 0) / GLYPH_WIDTH,
              lines[i].text);
        y += lines[i].text[0] ? LINE : 0;
    }
}

void display_draw(display *screen, const pipeline *active, journal *events) {
    enum { KEYS_TOP = 18 * LINE };
    SDL_Point picture = picture_size(screen);
    set_colour(screen, BACKGROUND);
    SDL_RenderClear(screen->renderer);
    if (screen->before)
        draw_picture(screen, picture);
    draw_placement(screen, active, picture.x + MARGIN, MARGIN);
    if (picture.y >= KEYS_TOP + 5 * LINE)
        draw_keys(screen, picture.x + MARGIN, KEYS_TOP);
    fill(screen, BACKGROUND, (SDL_Rect){0, picture.y, picture.x + PANEL_WIDTH, PANEL_HEIGHT});
    draw_plot(screen, picture.x + MARGIN, picture.y + MARGIN);
    draw_journal(screen, events, MARGIN, picture.y + MARGIN, picture.x - MARGIN);
}
