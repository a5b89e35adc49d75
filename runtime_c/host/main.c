/* The main() of a program built for the host. Each argument is one input: its numbers with commas between them,
 * or @FILE for a file of such numbers. Without arguments it runs on the example inputs. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "barejax_host.h"

static const struct barejax_host *const host = &barejax_host;

static _Noreturn void fail(const char *name, const char *problem) {
    fprintf(stderr, "error: %s: %s\n  --help lists the arguments\n", name, problem);
    exit(2);
}

static void print_usage(const char *command) {
    printf("usage: %s", command);
    for (const struct barejax_array *array = host->inputs; array->name; array++) {
        printf(" %s", array->name);
    }
    printf("\nEach argument is numbers separated by commas, or @FILE. Without any, the example inputs are used.\n");
    for (const struct barejax_array *array = host->inputs; array->name; array++) {
        printf("  %s: %s\n", array->name, array->type);
    }
}

static char *read_file(const char *path) {
    FILE *file = fopen(path, "r");
    char *text = NULL;
    size_t length = 0, got;
    do {
        if (!file || !(text = realloc(text, length + 65537))) {
            fail(path, strerror(errno));
        }
        length += got = fread(text + length, 1, 65536, file);
    } while (got);
    text[length] = '\0';
    fclose(file);
    return text;
}

/* Reads one number into `element`, and returns its end. The host is little-endian. */
static const char *parse_element(const struct barejax_array *array, const char *text, uint8_t *element) {
    char *end;
    int spare_bits = array->kind == 'b' ? 63 : 64 - 8 * (int)array->element_bytes, in_range = 1;
    errno = 0;
    if (array->kind == 'f') {
        double wide = strtod(text, &end);
        float narrow = (float)wide;
        memcpy(element, array->element_bytes == 4 ? (void *)&narrow : (void *)&wide, array->element_bytes);
    } else if (array->kind == 'i') {
        int64_t value = strtoll(text, &end, 10), greatest = INT64_MAX >> spare_bits;
        in_range = !errno && value <= greatest && value >= -greatest - 1;
        memcpy(element, &value, array->element_bytes);
    } else {
        uint64_t value = strtoull(text, &end, 10);
        in_range = !errno && *text != '-' && value <= UINT64_MAX >> spare_bits;
        memcpy(element, &value, array->element_bytes);
    }
    if (end == text || (*end && !strchr(", \t\r\n", *end)) || !in_range) {
        fail(array->name, "a number is not of its type, or is out of range");
    }
    return end;
}

static void parse_array(const struct barejax_array *array, const char *text) {
    char *file = *text == '@' ? read_file(text + 1) : NULL;
    uint32_t count = 0;
    for (text = file ? file : text; *(text += strspn(text, ", \t\r\n")); count++) {
        if (count == array->count) {
            fail(array->name, "too many numbers");
        }
        text = parse_element(array, text, barejax_service.arena + array->offset + count * array->element_bytes);
    }
    if (count < array->count) {
        fail(array->name, "too few numbers");
    }
    free(file);
}

static void print_array(const struct barejax_array *array) {
    printf("%s =", array->name);
    for (uint32_t i = 0; i < array->count; i++) {
        union {
            float narrow;
            double wide;
            uint64_t bits;
        } value = {.bits = 0};
        memcpy(&value, barejax_service.arena + array->offset + i * array->element_bytes, array->element_bytes);
        uint64_t sign = (uint64_t)1 << (8 * array->element_bytes - 1);
        printf(i ? ", " : " ");
        if (array->kind == 'f') {
            array->element_bytes == 4 ? printf("%.9g", (double)value.narrow) : printf("%.17g", value.wide);
        } else if (array->kind == 'i') {
            printf("%" PRId64, (int64_t)((value.bits ^ sign) - sign));
        } else {
            printf("%" PRIu64, value.bits);
        }
    }
    printf("\n");
}

/* There is no host to ask, so a QPU that Python plays reports a failure. */
int32_t barejax_link_exchange(const void *request, uint32_t request_bytes, void *reply, uint32_t reply_capacity) {
    (void)request, (void)request_bytes, (void)reply, (void)reply_capacity;
    return -1;
}

int main(int count, char **arguments) {
    const struct barejax_program *program = barejax_service.programs;
    if (count > 1 && (!strcmp(arguments[1], "--help") || !strcmp(arguments[1], "-h"))) {
        print_usage(arguments[0]);
        return 0;
    }
    for (const struct barejax_piece *piece = host->example; piece->bytes; piece++) {
        memcpy(barejax_service.arena + piece->offset, piece->bytes, piece->count);
    }
    if (count > 1) {
        int given = 1;
        for (const struct barejax_array *array = host->inputs; array->name; array++) {
            if (given == count) {
                fail(array->name, "this argument is missing");
            }
            parse_array(array, arguments[given++]);
        }
        if (given < count) {
            fail(program->name, "too many arguments");
        }
    }
    const void *qpu = program->open_qpu ? program->open_qpu(host->seed) : NULL;
    int32_t status = program->call(program->run, barejax_service.arena, qpu);
    if (status) {
        fprintf(stderr, "error: %s_run returned %" PRId32 "\n", program->name, status);
        return 1;
    }
    for (const struct barejax_array *array = host->results; array->name; array++) {
        print_array(array);
    }
    return 0;
}
