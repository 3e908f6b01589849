import ij.IJ;
import ij.ImagePlus;
import ij.gui.*;
import ij.io.RoiEncoder;
import ij.plugin.frame.RoiManager;
import java.awt.Point;

/** Reports what ImageJ makes of files, a line for each finding. See test_real_imagej.py. */
public class InImageJ {
    public static void main(String[] arguments) {
        if (arguments[0].equals("measure")) measure(arguments[1], arguments[2]);
        if (arguments[0].equals("describe")) describe(arguments[1]);
        if (arguments[0].equals("draw")) draw(arguments[1]);
        System.exit(0);
    }

    /** Selects each ROI in the ROI Manager, and prints the frame shown and the pixels inside. */
    static void measure(String image, String roiSet) {
        ImagePlus opened = IJ.openImage(image);
        RoiManager manager = new RoiManager(true);
        manager.runCommand("Open", roiSet);
        for (int index = 0; index < manager.getCount(); index++) {
            opened.setPosition(1);
            manager.select(opened, index);
            System.out.println(manager.getName(index) + " " + opened.getT() + pixels(opened.getRoi()));
        }
    }

    /** Prints the size and calibration, and then the values of each plane. */
    static void describe(String image) {
        ImagePlus opened = IJ.openImage(image);
        var scale = opened.getCalibration();
        System.out.println(opened.getNFrames() + " " + scale.pixelHeight + " " + scale.pixelWidth
                + " " + scale.getUnit().replace('\u00b5', 'u'));
        for (int plane = 1; plane <= opened.getStackSize(); plane++) {
            var values = opened.getStack().getProcessor(plane);
            StringBuilder line = new StringBuilder();
            for (int at = 0; at < values.getPixelCount(); at++) line.append(" " + values.getf(at));
            System.out.println(line);
        }
    }

    /** Saves a ROI of each kind, alone and in an overlay, and prints the pixels inside. */
    static void draw(String folder) {
        float[] x = {20, 70, 85, 50, 30}, y = {20, 12, 60, 45, 80};
        PolygonRoi spline = new PolygonRoi(x, y, Roi.POLYGON);
        spline.fitSpline();
        Roi[] rois = {
            new OvalRoi(10, 20, 70, 45),
            new OvalRoi(10.5, 20.25, 70.5, 45.5),
            new Roi(10, 20, 70, 45),
            new Roi(10, 20, 70, 45, 30),
            new EllipseRoi(15, 20, 80, 70, 0.5),
            new RotatedRectRoi(25, 25, 75, 65, 30),
            spline,
            new ShapeRoi(new OvalRoi(10, 10, 80, 70)).not(new ShapeRoi(new Roi(40, 30, 20, 20))),
            new ShapeRoi(new java.awt.geom.Ellipse2D.Float(10, 20, 70, 45)),
        };
        ImagePlus image = IJ.createImage("", "8-bit noise", 100, 100, 1);
        image.setOverlay(new Overlay());
        for (int index = 0; index < rois.length; index++) {
            RoiEncoder.save(rois[index], folder + "/" + index + ".roi");
            image.getOverlay().add(rois[index]);
            System.out.println(pixels(rois[index]));
        }
        image.getOverlay().add(new TextRoi(5, 5, "control"));
        image.getOverlay().add(new Arrow(5, 5, 50, 50));
        IJ.saveAsTiff(image, folder + "/overlay.tif");
    }

    static String pixels(Roi roi) {
        StringBuilder text = new StringBuilder();
        for (Point point : roi.getContainedPoints()) text.append(" " + point.y + " " + point.x);
        return text.toString();
    }
}
