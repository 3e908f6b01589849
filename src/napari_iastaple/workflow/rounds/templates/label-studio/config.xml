<View>
  <Header value="$request"/>
  <PolygonLabels name="outline" toName="image" strokeWidth="2" pointSize="small" opacity="0.1">
    <Label value="cell" background="#f0e442" selected="true"/>
  </PolygonLabels>
  <Image name="image" value="$image" maxWidth="800px" zoom="true" zoomControl="true"
         brightnessControl="true" contrastControl="true"/>
</View>
