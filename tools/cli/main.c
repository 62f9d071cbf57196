/* The graft command: finds the command that is asked for, and gives help. */
#include "../common/suggest.h"
#include "../common/system.h"
#include "../common/text.h"
#include "commands.h"

#include "../conform/conform.h"

#include <errno.h>
#include <string.h>

typedef struct command {
    const char *name;
    unsigned flag;
    int (*function)(const options *given); /* NULL: conform, which reads its own arguments */
    const char *arguments, *summary, *example;
} command;

static const command commands[] = {
    {"run", FOR_RUN, command_run, "MODEL --in [NAME=]FILE... --out [NAME=]FILE...",
     "Run a model on tensors, pictures, sound, video or folders",
     "upscale.json --in photo.jpg --out big.png"},
    {"explain", FOR_EXPLAIN, command_explain, "MODEL",
     "Show who runs each node, who refused it and why, copies and memory",
     "upscale.json --shape 1,3,360,640 --deny cpu_simd:conv:transposed"},
    {"verify", FOR_VERIFY, command_verify, "MODEL",
     "Compare each step with the reference, and name the first that differs",
     "model.onnx --plugin ./mine" PLUGIN_SUFFIX},
    {"bench", FOR_BENCH, command_bench, "MODEL", "Time a model",
     "upscale.json --shape 1,3,360,640 --profile"},
    {"tune", FOR_TUNE, command_tune, "MODEL -o FILE",
     "Choose the backends by measuring them on this machine",
     "upscale.json --shape 1,3,360,640 -o upscale.tuning"},
    {"plugins", FOR_PLUGINS, command_plugins, "",
     "List the backends that are installed and usable, and what they support", "--verbose"},
    {"import", FOR_IMPORT, command_import, "MODEL.onnx -o GRAPH.json",
     "Turn an ONNX model into a graph and its weights", "model.onnx -o model.json"},
    {"conform", 0, NULL, "PLUGIN", "Test a plugin against its own table", ""},
};

static int print_overview(FILE *stream, int exit_status) {
    fputs("Usage: graft COMMAND [MODEL] [OPTION...]\n\n"
          "Runs neural networks. MODEL is a .json graph or an .onnx file.\n\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\n  graft run upscale.json --in photo.jpg --out big.png\n"
          "  graft COMMAND --help     that command's options\n"
          "  graft --version\n\n"
          "GRAFT_PLUGIN_PATH lists more folders of plugins, separated by '" PATH_LIST_SEPARATOR
          "'.\n"
          "Exit status: 0 done; 1 nobody could run it, or a check failed; 2 bad usage or file.\n",
          stream);
    return exit_status;
}

static int print_help(const command *which) {
    printf("Usage: graft %s %s%s[OPTION...]\n\n%s.\n\n", which->name, which->arguments,
           which->arguments[0] ? " " : "", which->summary);
    options_print_help(which->flag);
    printf("\nExample:\n  graft %s %s\n", which->name, which->example);
    return EXIT_DONE;
}

static int run_command(const command *which, char **argv) {
    if (!which->function)
        return conform_main(argv);
    options given;
    int outcome = options_parse(&given, which->flag, argv);
    if (!outcome)
        outcome = given.help ? print_help(which) : which->function(&given);
    options_free(&given);
    return outcome;
}

/* argv[0] is the command's name. */
static int dispatch(char **argv) {
    suggestion nearest = suggest_for(argv[0], strlen(argv[0]));
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[0], commands[i].name) == 0)
            return run_command(&commands[i], argv);
        suggest_consider(&nearest, commands[i].name);
    }
    suggest_consider(&nearest, "--help");
    suggest_consider(&nearest, "--version");
    return complain(EXIT_BAD_INPUT, "unknown %s '%s'%s", argv[0][0] == '-' ? "option" : "command",
                    argv[0], nearest.hint[0] ? nearest.hint : "; see 'graft --help'");
}

static int interpret(int argc, char **argv) {
    if (argc < 2)
        return print_overview(stderr, EXIT_BAD_INPUT);
    if (strcmp(argv[1], "--version") == 0) {
        printf("graft %s\n", graft_version());
        return EXIT_DONE;
    }
    if (strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0 &&
        strcmp(argv[1], "help") != 0)
        return dispatch(argv + 1);
    if (argc == 2)
        return print_overview(stdout, EXIT_DONE);
    char help[] = "--help";
    return dispatch((char *[]){argv[2], help, NULL});
}

int main(int argc, char **argv) {
    argv = system_start(argv);
    if (!argv)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    for (argc = 0; argv[argc];)
        argc++;
    int outcome = interpret(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        return complain(EXIT_BAD_INPUT, "cannot write to standard output: %s", strerror(errno));
    return outcome;
}
