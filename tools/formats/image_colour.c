#include "image_colour.h"

#include <lcms2.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CURVE_POINTS = 1024, PROFILE_SIZE_BYTES = 4 };

static const double srgb_chromaticities[] = {0.3127, 0.3290, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06};

static void close_profile(cmsHPROFILE profile) {
    if (profile)
        cmsCloseProfile(profile);
}

/* NULL unless it is a sound profile for this space. */
static cmsHPROFILE open_profile(const unsigned char *bytes, size_t size,
                                cmsColorSpaceSignature space) {
    cmsHPROFILE profile = bytes ? cmsOpenProfileFromMem(bytes, (cmsUInt32Number)size) : NULL;
    if (profile && cmsGetColorSpace(profile) == space)
        return profile;
    close_profile(profile);
    return NULL;
}

static cmsColorSpaceSignature space_of(bool is_grey) {
    return is_grey ? cmsSigGrayData : cmsSigRgbData;
}

/* Closes both profiles, which may be NULL. Returns NULL if they cannot be joined. */
static cmsHTRANSFORM join_profiles(cmsHPROFILE from, cmsUInt32Number from_type, cmsHPROFILE to,
                                   cmsUInt32Number to_type, cmsUInt32Number intent) {
    cmsHTRANSFORM transform =
        from && to ? cmsCreateTransform(from, from_type, to, to_type, intent, 0) : NULL;
    close_profile(from);
    close_profile(to);
    return transform;
}

/* libpng drops a profile whose stated size is not its real one, or no multiple of four. */
static bool copy_profile(colour_space *to, const unsigned char *bytes, size_t size) {
    to->profile_size = (size + 3) / 4 * 4;
    to->profile = calloc(to->profile_size, 1);
    if (!to->profile)
        return false;
    memcpy(to->profile, bytes, size);
    for (int i = 0; i < PROFILE_SIZE_BYTES; i++)
        to->profile[i] = (unsigned char)(to->profile_size >> 8 * (PROFILE_SIZE_BYTES - 1 - i));
    return true;
}

bool colour_set_profile(image *picture, const unsigned char *profile, size_t size) {
    cmsHPROFILE opened = open_profile(profile, size, space_of(picture->channels < RGB));
    bool done = !opened || copy_profile(&picture->colour, profile, size);
    close_profile(opened);
    return done;
}

/* The luminance of each level of grey under the profile, which it closes. */
static cmsToneCurve *measure_curve(cmsHPROFILE profile, bool is_grey) {
    cmsHTRANSFORM transform =
        join_profiles(profile, is_grey ? TYPE_GRAY_FLT : TYPE_RGB_FLT, cmsCreateXYZProfile(),
                      TYPE_XYZ_FLT, INTENT_RELATIVE_COLORIMETRIC);
    if (!transform)
        return NULL;
    cmsFloat32Number luminance[CURVE_POINTS];
    for (int i = 0; i < CURVE_POINTS; i++) {
        float level = (float)i / (CURVE_POINTS - 1), xyz[3];
        cmsDoTransform(transform, (float[]){level, level, level}, xyz, 1);
        luminance[i] = xyz[1];
    }
    cmsDeleteTransform(transform);
    cmsUInt16Number table[CURVE_POINTS];
    for (int i = 0; i < CURVE_POINTS; i++)
        table[i] = (cmsUInt16Number)lroundf(fminf(fmaxf(luminance[i], 0), 1) * UINT16_MAX);
    return cmsBuildTabulatedToneCurve16(NULL, CURVE_POINTS, table);
}

/* Frees the curve. Without one, or with impossible chromaticities, there is no profile. */
static bool build_profile(cmsToneCurve *curve, const double *xy, bool is_grey, colour_space *to) {
    if (!curve)
        return true;
    cmsCIExyY white = {xy[0], xy[1], 1};
    cmsCIExyYTRIPLE primaries = {{xy[2], xy[3], 1}, {xy[4], xy[5], 1}, {xy[6], xy[7], 1}};
    cmsHPROFILE profile =
        is_grey ? cmsCreateGrayProfile(cmsD50_xyY(), curve)
                : cmsCreateRGBProfile(&white, &primaries, (cmsToneCurve *[]){curve, curve, curve});
    cmsFreeToneCurve(curve);
    if (!profile)
        return true;
    cmsUInt32Number size = 0;
    bool saved = cmsSaveProfileToMem(profile, NULL, &size) && (to->profile = malloc(size)) &&
                 cmsSaveProfileToMem(profile, to->profile, &size);
    to->profile_size = size;
    cmsCloseProfile(profile);
    return saved;
}

static cmsToneCurve *curve_of_gamma(double gamma) {
    return gamma > 0 ? cmsBuildGamma(NULL, 1 / gamma)
                     : measure_curve(cmsCreate_sRGBProfile(), false);
}

bool colour_fit(const colour_space *given, bool is_grey, bool only_profile, colour_space *fitted) {
    *fitted = *given;
    fitted->profile = NULL;
    if (given->profile) {
        cmsHPROFILE other = open_profile(given->profile, given->profile_size, space_of(!is_grey));
        return other ? build_profile(measure_curve(other, !is_grey), srgb_chromaticities, is_grey,
                                     fitted)
                     : copy_profile(fitted, given->profile, given->profile_size);
    }
    bool has_chromaticities = given->chromaticities[1] > 0;
    if (!only_profile || given->is_srgb || !(given->gamma > 0 || has_chromaticities))
        return true;
    return build_profile(curve_of_gamma(given->gamma),
                         has_chromaticities ? given->chromaticities : srgb_chromaticities, is_grey,
                         fitted);
}

void colour_convert_cmyk(image *picture, const unsigned char *profile, size_t size) {
    cmsHTRANSFORM transform =
        join_profiles(open_profile(profile, size, cmsSigCmykData), TYPE_CMYK_16_REV,
                      cmsCreate_sRGBProfile(), TYPE_RGB_16, INTENT_PERCEPTUAL);
    /* Each pixel is read before it is written, and RGB never overtakes CMYK. */
    size_t count = picture->width * picture->height;
    if (transform) {
        cmsDoTransform(transform, picture->samples, picture->samples, (cmsUInt32Number)count);
        cmsDeleteTransform(transform);
    }
    for (size_t pixel = 0; !transform && pixel < count; pixel++) {
        const uint16_t *inks = picture->samples + pixel * picture->channels;
        uint32_t black = inks[RGB];
        for (size_t i = 0; i < RGB; i++)
            picture->samples[pixel * RGB + i] = (inks[i] * black + IMAGE_WHITE / 2) / IMAGE_WHITE;
    }
    picture->channels = RGB;
}
