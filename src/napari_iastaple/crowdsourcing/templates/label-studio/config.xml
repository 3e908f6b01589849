{# Label Studio strips embedded pictures from a project's instructions, so they go in here. A
   polygon tool with a label would have to be picked again for every cell. #}
{% set steps %}{% include "_steps.txt" %}{% endset %}
<View>
  <Header value="$request"/>
  <Image name="image" value="$image" maxWidth="800px" zoom="true" zoomControl="true"
         brightnessControl="true" contrastControl="true"/>
  <Polygon name="outline" toName="image" strokeColor="#f0e442" fillColor="#f0e442" opacity="0.1"
           strokeWidth="2" pointSize="small"/>
  <Header value="How to outline cells"/>
{% for step in steps.splitlines() %}
  <Text name="step{{ loop.index }}" value="{{ loop.index }}. {{ step }}"/>
{% endfor %}
  <View style="display: flex; flex-wrap: wrap; gap: 16px; margin-top: 16px">
{% for example in examples %}
    <View className="example example-{{ example.name }}">
      <Text name="{{ example.name }}" value="{{ 'Right' if example.right else 'Wrong' }}. {{ example.caption }}"/>
    </View>
{% endfor %}
  </View>
  <Style>
    .example { width: 170px; padding-top: 174px; background-repeat: no-repeat }
{% for example in examples %}
    .example-{{ example.name }} { background-image: url({{ example.url }}) }
{% endfor %}
  </Style>
</View>
